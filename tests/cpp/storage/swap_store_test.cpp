#include "meshwright/storage/swap_store.h"

#include <algorithm>
#include <fstream>
#include <vector>

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "meshwright/storage/chunk_stream.h"
#include "storage/fixtures.h"
#include "support/errors.h"

namespace meshwright::storage {
namespace {

using Sizes = std::vector<int64_t>;
using testing::refuses;

bool holds_only(const Mirror& mirror, int value) {
  return std::ranges::all_of(mirror.bytes(), [&](std::byte byte) { return int(byte) == value; });
}

/// A kernel refuses advice that it does not know. qemu-user accepts any, and drops it.
bool advice_is_ignored() {
  return ::madvise(nullptr, 0, -1) == 0;
}

/// The memory that swap files take in this process.
int64_t resident_swap_bytes() {
  std::ifstream maps("/proc/self/smaps");
  int64_t kibibytes = 0;
  bool is_swap = false;
  for (std::string line; std::getline(maps, line);) {
    is_swap = is_swap || line.find("meshwright-swap.") != std::string::npos;
    if (is_swap && line.starts_with("Rss:")) {
      kibibytes += std::stoll(line.substr(4));
      is_swap = false;
    }
  }
  return kibibytes << 10;
}

TEST(SwapStore, MirrorsStartAsZerosAndKeepTheirBytesWhenEvicted) {
  const TemporaryFolder folder;
  SwapStore store(folder / "not/yet/there");
  const auto mirrors = store.allocate(Sizes{5, 0, 10'000});
  EXPECT_TRUE(holds_only(mirrors[0], 0) && holds_only(mirrors[2], 0));
  EXPECT_TRUE(mirrors[1].bytes().empty());
  EXPECT_EQ(reinterpret_cast<uintptr_t>(mirrors[2].bytes().data()) % 64, 0U);

  std::ranges::fill(mirrors[0].bytes(), std::byte{1});
  std::ranges::fill(mirrors[2].bytes(), std::byte{2});
  Mirror::evict(mirrors);
  EXPECT_EQ(resident_swap_bytes(), 0);
  EXPECT_TRUE(holds_only(mirrors[0], 1) && holds_only(mirrors[2], 2));
}

TEST(SwapStore, EvictingPlainMemoryKeepsIt) {
  std::vector<std::byte> memory(size_t{8} << 20, std::byte{7});
  const Mirror mirror(memory);
  Mirror::evict({&mirror, 1});
  EXPECT_EQ(memory[memory.size() / 2], std::byte{7});
}

TEST(SwapStore, ClosingRemovesOnlyItsOwnFilesAndLeavesMirrorsUsable) {
  const TemporaryFolder folder;
  SwapStore first(folder.path());
  SwapStore second(folder.path());
  const Mirror mirror = first.allocate(Sizes{100})[0];
  const Mirror other = second.allocate(Sizes{100})[0];
  std::ranges::fill(mirror.bytes(), std::byte{3});
  EXPECT_EQ(names_in(folder.path()).size(), 2U);
  first.close();
  EXPECT_EQ(names_in(folder.path()).size(), 1U);
  EXPECT_TRUE(holds_only(mirror, 3) && holds_only(other, 0));
}

TEST(SwapStore, AForkedChildLeavesItsParentsFilesAndAKilledOneIsClearedUpAfter) {
  const TemporaryFolder folder;
  SwapStore store(folder.path());
  const auto kept = store.allocate(Sizes{100});
  const auto before = names_in(folder.path());
  if (::fork() == 0) {
    store.close();
    const auto orphan = store.allocate(Sizes{100});
    std::raise(SIGKILL);
  }
  ::wait(nullptr);
  EXPECT_EQ(names_in(folder.path()).size(), 2U);
  SwapStore(folder.path()).allocate(Sizes{1});
  EXPECT_EQ(names_in(folder.path()), before);
}

TEST(SwapStore, AFullDiskIsRefusedAtOnceAndLeavesNoFile) {
  const TemporaryFolder folder;
  SwapStore store(folder.path());
  const FileSizeLimit limit(1000);
  EXPECT_TRUE(refuses([&] { store.allocate(Sizes{4096}); }, {"4096 bytes", "free some space"}));
  EXPECT_TRUE(names_in(folder.path()).empty());
}

TEST(SwapStore, AFileThatCannotBeWrittenIsAnErrorAndNotASignal) {
  if (advice_is_ignored()) GTEST_SKIP() << "this system ignores madvise";
  const TemporaryFolder folder;
  SwapStore store(folder.path());
  const auto mirrors = store.allocate(Sizes{1 << 16, 1 << 16});
  std::filesystem::resize_file(folder / names_in(folder.path())[0], 1 << 16);
  ChunkStream stream({{mirrors[0]}, {mirrors[1]}}, 2);
  EXPECT_TRUE(stream.next());
  EXPECT_TRUE(refuses([&] { stream.next(); }, {"swap file", "full or has failed"}));
}

TEST(ChunkStream, HoldsLittleOfTheStateAtATimeAndNoneAfterwards) {
  if (advice_is_ignored()) GTEST_SKIP() << "this system ignores madvise";
  constexpr int64_t kUnit = 2 << 20;
  const TemporaryFolder folder;
  SwapStore store(folder.path());
  std::vector<std::vector<Mirror>> units;
  for (const Mirror& mirror : store.allocate(Sizes(32, kUnit))) units.push_back({mirror});

  ChunkStream stream(units, 16);
  size_t done = 0;
  while (const auto chunk = stream.next()) {
    EXPECT_EQ(*chunk, (Chunk{.begin = done, .end = done + 2}));
    const int64_t resident = resident_swap_bytes();
    EXPECT_GE(resident, 2 * kUnit);
    EXPECT_LE(resident, 4 * kUnit);
    for (; done < chunk->end; ++done) units[done][0].bytes().back() = std::byte(done);
  }
  EXPECT_EQ(done, units.size());
  EXPECT_EQ(resident_swap_bytes(), 0);
  EXPECT_EQ(units[17][0].bytes().back(), std::byte{17});
}

TEST(CutIntoChunks, CoversEveryUnitInChunksThatPassTheirShareByOneUnitAtMost) {
  EXPECT_TRUE(rc::check([] {
    const auto sizes = *rc::gen::container<Sizes>(rc::gen::inRange<int64_t>(0, 1000));
    const int times = *rc::gen::inRange(1, 40);
    const auto chunks = cut_into_chunks(sizes, times);
    RC_ASSERT(std::ssize(chunks) <= times);
    const double share = std::accumulate(sizes.begin(), sizes.end(), 0.0) / times;
    size_t next = 0;
    for (const Chunk& chunk : chunks) {
      RC_ASSERT(chunk.begin == next && chunk.end > next);
      const auto units = std::span(sizes).subspan(chunk.begin, chunk.end - chunk.begin);
      RC_ASSERT(std::accumulate(units.begin(), units.end(), 0.0) <=
                share + static_cast<double>(std::ranges::max(units)));
      next = chunk.end;
    }
    RC_ASSERT(next == sizes.size());
  }));
  EXPECT_TRUE(refuses([] { cut_into_chunks({}, 0); }, {"swap_times"}));
}

}  // namespace
}  // namespace meshwright::storage
