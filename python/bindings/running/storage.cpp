#include <utility>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "meshwright/base/names.h"
#include "meshwright/storage/arena.h"
#include "meshwright/storage/checkpoint_folder.h"
#include "meshwright/storage/checkpoint_reader.h"
#include "meshwright/storage/checkpoint_writer.h"
#include "meshwright/storage/chunk_stream.h"
#include "meshwright/storage/damage.h"
#include "meshwright/storage/job_save.h"
#include "meshwright/storage/swap_store.h"
#include "running/capsule.h"

namespace meshwright::python {
namespace {

using WithoutGil = nanobind::call_guard<nanobind::gil_scoped_release>;
using RunPairs = std::vector<std::vector<std::pair<int64_t, int64_t>>>;

void construct_tensor_info(storage::TensorInfo* self, std::string name, const std::string& dtype,
                           std::vector<int64_t> shape, const RunPairs& piece) {
  storage::Region region;
  for (const auto& pairs : piece) {
    auto& runs = region.emplace_back();
    for (const auto& [start, length] : pairs) runs.push_back({.start = start, .length = length});
  }
  const auto type = parse_name<storage::StoredType>(dtype, "dtype of a checkpoint's tensor");
  new (self) storage::TensorInfo{std::move(name), type, std::move(shape), std::move(region)};
}

void bind_checkpoint_folder(nanobind::module_& module) {
  using namespace nanobind::literals;
  nanobind::class_<storage::RankFile>(module, "RankFile")
      .def(nanobind::init<std::string, int, std::string>(), "name"_a, "stage"_a, "checksum"_a);
  module.def("is_checkpoint_folder", &storage::is_checkpoint_folder, "path"_a, WithoutGil());
  module.def("rank_file_name", &storage::rank_file_name, "save"_a, "rank"_a);
  nanobind::class_<storage::FolderSave>(module, "FolderSave")
      .def(nanobind::init<std::filesystem::path>(), "folder"_a, WithoutGil())
      .def_prop_ro("number", &storage::FolderSave::number)
      .def("commit", &storage::FolderSave::commit, "files"_a, WithoutGil())
      .def("abandon", &storage::FolderSave::abandon, WithoutGil());
}

void bind_job_folder(nanobind::module_& module) {
  using namespace nanobind::literals;
  nanobind::class_<storage::JobSaves>(module, "JobSaves")
      .def_ro("newest_first", &storage::JobSaves::newest_first)
      .def_ro("warnings", &storage::JobSaves::warnings);
  module.def("find_job_saves", &storage::find_job_saves, "path"_a, WithoutGil());
  nanobind::class_<storage::JobSaveIndex>(module, "JobSaveIndex")
      .def_ro("format_version", &storage::JobSaveIndex::format_version)
      .def_ro("ranks", &storage::JobSaveIndex::ranks)
      .def_ro("checksum", &storage::JobSaveIndex::checksum);
  module.def("read_job_save", &storage::read_job_save, "save"_a, WithoutGil());

  nanobind::class_<storage::OwnSaves>(module, "OwnSaves")
      .def(nanobind::init<>())
      .def("add", &storage::OwnSaves::add, "save"_a, "checksum"_a, WithoutGil())
      .def("prune", &storage::OwnSaves::prune, "folder"_a, "keep"_a, WithoutGil());
  nanobind::class_<storage::JobSave>(module, "JobSave")
      .def(nanobind::init<std::filesystem::path>(), "folder"_a, WithoutGil())
      .def_prop_ro("draft_name", &storage::JobSave::draft_name)
      .def("commit", &storage::JobSave::commit, "parts"_a, "own"_a, WithoutGil())
      .def("abandon", &storage::JobSave::abandon, WithoutGil());
}

void bind_damage(nanobind::module_& module) {
  const nanobind::exception<storage::DamageError> damaged(module, "DamagedCheckpoint",
                                                          PyExc_ValueError);
  nanobind::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const MissingFileError& error) {
      PyErr_SetString(PyExc_FileNotFoundError, error.what());
    }
  });
}

}  // namespace

void bind_swap(nanobind::module_& module) {
  using namespace nanobind::literals;
  using storage::ChunkStream;
  using storage::Mirror;
  using storage::SwapStore;

  nanobind::class_<Mirror>(module, "Mirror", "The bytes of one tensor in a swap file.")
      .def(
          "as_capsule",
          [](const Mirror& self) {
            return nanobind::ndarray<uint8_t>(self.bytes().data(), {self.bytes().size()});
          },
          nanobind::rv_policy::reference_internal, nanobind::sig("def as_capsule(self) -> object"),
          "A DLPack capsule of the same bytes, which keeps them mapped.");
  module.def(
      "fetch_mirrors",
      [](const std::vector<Mirror>& mirrors, bool to_write) {
        Mirror::fetch(mirrors, to_write ? storage::Access::write : storage::Access::read);
      },
      "mirrors"_a, "to_write"_a, WithoutGil());
  module.def(
      "evict_mirrors", [](const std::vector<Mirror>& mirrors) { Mirror::evict(mirrors); },
      "mirrors"_a, WithoutGil());

  nanobind::class_<SwapStore>(module, "SwapStore")
      .def(nanobind::init<const std::filesystem::path&>(), "folder"_a)
      .def(
          "allocate",
          [](SwapStore& self, const std::vector<int64_t>& sizes) { return self.allocate(sizes); },
          "sizes"_a, WithoutGil())
      .def("close", &SwapStore::close, WithoutGil());

  nanobind::class_<storage::Arena>(module, "Arena")
      .def_ro("slab_bytes", &storage::Arena::slab_bytes)
      .def_ro("slab_of", &storage::Arena::slab_of)
      .def_ro("offset_of", &storage::Arena::offset_of);
  module.def(
      "plan_arena", [](const std::vector<int64_t>& sizes) { return storage::plan_arena(sizes); },
      "sizes"_a);

  nanobind::class_<storage::Chunk>(module, "Chunk")
      .def_ro("begin", &storage::Chunk::begin)
      .def_ro("end", &storage::Chunk::end);
  module.def(
      "cut_into_chunks",
      [](const std::vector<int64_t>& unit_bytes, int times) {
        return storage::cut_into_chunks(unit_bytes, times);
      },
      "unit_bytes"_a, "times"_a);
  nanobind::class_<ChunkStream>(module, "ChunkStream")
      .def(nanobind::init<const std::vector<std::vector<Mirror>>&, int>(), "units"_a, "times"_a)
      .def("next", &ChunkStream::next, WithoutGil())
      .def("close", &ChunkStream::close, WithoutGil());
}

void bind_checkpoints(nanobind::module_& module) {
  using namespace nanobind::literals;
  using storage::CheckpointReader;
  using storage::CheckpointWriter;
  using storage::TensorInfo;

  nanobind::class_<TensorInfo>(module, "TensorInfo")
      .def("__init__", &construct_tensor_info, "name"_a, "dtype"_a, "shape"_a, "piece"_a);

  nanobind::class_<CheckpointWriter>(module, "CheckpointWriter")
      .def(nanobind::init<const std::filesystem::path&, std::vector<TensorInfo>, std::string>(),
           "path"_a, "tensors"_a, "description"_a, WithoutGil())
      .def(
          "write",
          [](CheckpointWriter& self, const std::vector<size_t>& indices,
             const nanobind::list& capsules) {
            std::vector<std::span<std::byte>> bytes;
            for (const nanobind::handle capsule : capsules) bytes.push_back(memory_of(capsule));
            const nanobind::gil_scoped_release unlocked;
            for (size_t i = 0; i < bytes.size(); ++i) self.write(indices.at(i), bytes[i]);
          },
          "indices"_a, "capsules"_a)
      .def("defer_write_back", &CheckpointWriter::defer_write_back)
      .def("commit", &CheckpointWriter::commit, WithoutGil())
      .def("discard", &CheckpointWriter::discard, WithoutGil());

  nanobind::class_<storage::Place>(module, "Place")
      .def(nanobind::init<int, int, int>(), "rank"_a, "stage"_a, "stages"_a);
  nanobind::class_<CheckpointReader>(module, "CheckpointReader")
      .def(nanobind::init<const std::filesystem::path&, const storage::Place&>(), "path"_a,
           "place"_a)
      .def_prop_ro("description", &CheckpointReader::description)
      .def_prop_ro(
          "first_bytes",
          [](const CheckpointReader& self) {
            std::vector<int64_t> sizes;
            for (const auto& stored : self.first_tensors()) {
              sizes.push_back(stored.info.piece_bytes());
            }
            return sizes;
          },
          "The size of each tensor in the first file that is tried.")
      .def("verify", &CheckpointReader::verify, "wanted"_a, "threads"_a, WithoutGil())
      .def(
          "read",
          [](const CheckpointReader& self, size_t index, nanobind::handle capsule, int threads) {
            const auto bytes = memory_of(capsule);
            const nanobind::gil_scoped_release unlocked;
            self.read(index, bytes, threads);
          },
          "index"_a, "capsule"_a, "threads"_a);
  bind_damage(module);
  bind_checkpoint_folder(module);
  bind_job_folder(module);
}

}  // namespace meshwright::python
