#include <algorithm>

#include "checks.h"

namespace released {
namespace {

using namespace meshwright::storage;
using meshwright::Error;
using Shape = std::vector<int64_t>;

TEST(ReleasedStorage, FieldsAndEnumerators) {
  expect_enumerators(
      {StoredType::float32, StoredType::bfloat16, StoredType::float16, StoredType::float64},
      "float32 bfloat16 float16 float64");
  expect_enumerators({Access::read, Access::write}, "Access");
  EXPECT_FIELDS(meshwright::storage::Run, (start, 1), (length, 2));
  EXPECT_FIELDS(TensorInfo, (name, "momentum"), (type, StoredType::float16), (shape, Shape{2, 3}),
                (piece, Region(2)));
  EXPECT_FIELDS(Chunk, (begin, 1), (end, 2));
  EXPECT_FIELDS(StateTensor, (info, TensorInfo{"momentum"}),
                (mirror, Mirror(std::span<std::byte>())));
}

TEST(ReleasedStorage, DescribesAPieceOfATensor) {
  const TensorInfo piece{"momentum", StoredType::bfloat16, {4, 3}, {{{1, 2}}, {{0, 3}}}};
  EXPECT_EQ(piece.region(), piece.piece);
  EXPECT_EQ(piece.piece_shape(), (Shape{2, 3}));
  EXPECT_EQ(piece.piece_bytes(), 6 * bytes_of(StoredType::bfloat16));
  EXPECT_EQ(describe({"whole", StoredType::float32, {4, 3}}), "float32 4x3");
  EXPECT_THROW(require_size(piece, 13), Error);
  EXPECT_THROW(require_valid(TensorInfo{.name = "huge", .shape = {kMostBytes, 2}}), Error);
  EXPECT_THROW(require_valid(TensorInfo{.name = "deep", .shape = Shape(kMostDimensions + 1, 1)}),
               Error);
}

TEST(ReleasedStorage, SwapsStreamsSavesAndLoads) {
  const ScratchFolder folder;
  SwapStore store(folder.path / "swap");
  const Shape sizes{16, 16};
  const std::vector<Mirror> mirrors = store.allocate(sizes);
  EXPECT_EQ(cut_into_chunks(sizes, 2), (std::vector<Chunk>{{0, 1}, {1, 2}}));
  ChunkStream stream({{mirrors[0]}, {mirrors[1]}}, 2);
  while (const std::optional<Chunk> chunk = stream.next()) {
    std::ranges::fill(mirrors[chunk->begin].bytes(), static_cast<std::byte>(chunk->end));
  }
  stream.close();
  Mirror::fetch(mirrors, Access::read);
  Mirror::evict(mirrors);

  const TensorInfo info{"momentum", StoredType::float32, {2, 2}};
  const std::filesystem::path path = folder.path / "state.safetensors";
  save_checkpoint(path, std::array{StateTensor{info, mirrors[1]}}, "step 7");
  store.close();
  std::vector<std::byte> loaded(16);
  EXPECT_EQ(load_checkpoint(path, std::array{StateTensor{info, Mirror(loaded)}}, 2), "step 7");
  EXPECT_EQ(loaded, std::vector(16, std::byte{2}));
}

}  // namespace
}  // namespace released
