#include "meshwright/storage/checkpoint_folder.h"

#include <memory>
#include <optional>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "meshwright/storage/checkpoint_reader.h"
#include "meshwright/storage/checkpoint_writer.h"
#include "storage/fixtures.h"
#include "storage/interleavings.h"
#include "support/errors.h"

namespace meshwright::storage {
namespace {

using testing::refuses;

const std::vector<int64_t> kWholeShape = {5, 4, 3};

TensorInfo piece_of(Region region) {
  return {.name = "w", .shape = kWholeShape, .piece = std::move(region)};
}

/// A piece of the tensor whose elements are their own row-major positions.
std::vector<float> positions_in(const TensorInfo& tensor) {
  std::vector<float> positions = {0};
  const Region region = tensor.region();
  for (size_t dimension = 0; dimension < region.size(); ++dimension) {
    std::vector<float> deeper;
    for (const float outer : positions) {
      for (const storage::Run& run : region[dimension]) {
        for (int64_t i = run.start; i < run.start + run.length; ++i) {
          deeper.push_back(outer * float(kWholeShape[dimension]) + float(i));
        }
      }
    }
    positions = deeper;
  }
  return positions;
}

std::vector<RankFile> write_pieces(const std::filesystem::path& folder, int64_t save,
                                   const std::vector<TensorInfo>& pieces) {
  std::vector<RankFile> files;
  for (const TensorInfo& piece : pieces) {
    const std::string name = rank_file_name(save, static_cast<int>(files.size()));
    CheckpointWriter writer(folder / name, {piece}, std::to_string(save));
    const std::vector<float> values = positions_in(piece);
    writer.write(0, std::as_bytes(std::span(values)));
    files.push_back({.name = name, .checksum = writer.commit()});
  }
  return files;
}

std::vector<RankFile> save_pieces(const std::filesystem::path& folder,
                                  const std::vector<TensorInfo>& pieces) {
  FolderSave save(folder);
  auto files = write_pieces(folder, save.number(), pieces);
  save.commit(files);
  return files;
}

std::vector<float> read_piece(const std::filesystem::path& folder, const TensorInfo& piece,
                              int rank = 0) {
  CheckpointReader reader(folder, {.rank = rank});
  reader.verify({piece}, 1);
  std::vector<float> values(static_cast<size_t>(piece.piece_bytes()) / sizeof(float), -1);
  reader.read(0, std::as_writable_bytes(std::span(values)), 1);
  return values;
}

/// Deals the indices of a dimension at random into two hands, which may be empty.
std::array<std::vector<Run>, 2> deal(int64_t size, std::mt19937& random) {
  std::array<std::vector<Run>, 2> hands;
  for (int64_t start = 0; start < size;) {
    const int64_t length = std::min<int64_t>(1 + random() % 4, size - start);
    hands[random() % 2].push_back({.start = start, .length = length});
    start += length;
  }
  return hands;
}

const std::vector<TensorInfo> kHalves = {piece_of({{{0, 2}}, {{0, 4}}, {{0, 3}}}),
                                         piece_of({{{2, 3}}, {{0, 4}}, {{0, 3}}})};

TEST(CheckpointFolder, AnyPieceIsReadFromAnyGridOfPiecesAndReplicas) {
  const TemporaryFolder folder;
  std::mt19937 random(1);
  for (int save = 0; save < 10; ++save) {
    const auto columns = deal(3, random);
    std::vector<TensorInfo> pieces;
    for (const auto& rows : deal(5, random)) {
      for (const auto& cut : columns)
        pieces.insert(pieces.end(), 2, piece_of({rows, {{0, 4}}, cut}));
    }
    save_pieces(folder.path(), pieces);
    EXPECT_EQ(names_in(folder.path()).size(), pieces.size() + 1);
    EXPECT_EQ(read_piece(folder.path(), piece_of({})), positions_in(piece_of({})));
    for (int rank = 0; rank < 12; ++rank) {
      const auto piece = piece_of({deal(5, random)[0], deal(4, random)[0], deal(3, random)[0]});
      EXPECT_EQ(read_piece(folder.path(), piece, rank), positions_in(piece));
    }
  }
}

TEST(CheckpointFolder, ASaveCountsOnlyOnceItIsCommitted) {
  const TemporaryFolder folder;
  FolderSave first_save(folder.path());
  const auto first = write_pieces(folder.path(), first_save.number(), kHalves);
  EXPECT_TRUE(refuses([&] { CheckpointReader{folder.path()}; }, {"holds no checkpoint"}));
  first_save.commit(first);
  FolderSave second_save(folder.path());
  const auto second = write_pieces(folder.path(), second_save.number(), kHalves);
  EXPECT_EQ(CheckpointReader(folder.path()).description(), "1");

  std::filesystem::remove(folder / second[1].name);
  EXPECT_TRUE(refuses([&] { second_save.commit(second); }, {"all of them share"}));
  overwrite(folder / "save-notes.txt", "mine");
  second_save.abandon();
  EXPECT_EQ(names_in(folder.path()), (std::vector<std::string>{"manifest.json", first[0].name,
                                                               first[1].name, "save-notes.txt"}));
}

TEST(CheckpointFolder, AMissingOrForeignFileIsRefusedByName) {
  const TemporaryFolder folder;
  const auto files = save_pieces(folder.path(), kHalves);
  const auto read_whole = [&] { read_piece(folder.path(), piece_of({})); };
  std::filesystem::rename(folder / write_pieces(folder.path(), 2, kHalves)[1].name,
                          folder / files[1].name);
  EXPECT_TRUE(refuses(read_whole, {files[1].name, "from another save"}));
  std::filesystem::remove(folder / files[1].name);
  EXPECT_TRUE(refuses(read_whole, {files[1].name, "No such file"}));

  save_pieces(folder.path(), {kHalves[0], kHalves[0]});
  EXPECT_TRUE(refuses(read_whole, {"does not hold all of tensor \"w\""}));
}

TEST(CheckpointFolder, AChangedManifestIsRefusedAndCostsNoFiles) {
  const TemporaryFolder folder;
  save_pieces(folder.path(), kHalves);
  std::string manifest = contents_of(folder / "manifest.json");
  manifest[manifest.find("rank-00001")] = 'R';
  overwrite(folder / "manifest.json", manifest);
  EXPECT_TRUE(refuses([&] { CheckpointReader{folder.path()}; }, {"manifest.json is damaged"}));
  FolderSave(folder.path()).abandon();
  EXPECT_EQ(names_in(folder.path()).size(), 3U);

  std::filesystem::remove(folder / "manifest.json");
  FolderSave(folder.path()).abandon();
  EXPECT_EQ(names_in(folder.path()).size(), 2U);
}

TEST(CheckpointFolder, OneOfTwoSavesWinsInEveryOrder) {
  check_every_interleaving(
      [](const std::filesystem::path& folder) -> SaverSteps {
        const auto save = std::make_shared<std::optional<FolderSave>>();
        const auto files = std::make_shared<std::vector<RankFile>>();
        return {[=] { save->emplace(folder); },
                [=] { *files = write_pieces(folder, (*save)->number(), kHalves); },
                [=] { (*save)->commit(*files); }, [=] { (*save)->abandon(); }};
      },
      [](const std::filesystem::path& folder) {
        EXPECT_EQ(read_piece(folder, piece_of({})), positions_in(piece_of({})));
      });
}

TEST(CheckpointFolder, ACancelledSavesNumberIsNotGivenAgain) {
  const TemporaryFolder folder;
  FolderSave cancelled(folder.path());
  FolderSave(folder.path()).abandon();
  EXPECT_GT(FolderSave(folder.path()).number(), cancelled.number());
  const auto files = write_pieces(folder.path(), cancelled.number(), kHalves);
  EXPECT_TRUE(refuses([&] { cancelled.commit(files); }, {"another save to it has taken over"}));
}

TEST(CheckpointFolder, AnotherProgramsManifestIsNotReplaced) {
  const TemporaryFolder folder;
  overwrite(folder / "manifest.json", R"({"name": "my data"})");
  EXPECT_TRUE(refuses([&] { FolderSave{folder.path()}; }, {"not a Meshwright checkpoint"}));
}

}  // namespace
}  // namespace meshwright::storage
