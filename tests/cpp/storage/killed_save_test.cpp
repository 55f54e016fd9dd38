#include <functional>
#include <set>

#include <gtest/gtest.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "meshwright/storage/checkpoint.h"
#include "meshwright/storage/checkpoint_folder.h"
#include "meshwright/storage/checkpoint_writer.h"
#include "meshwright/storage/job_save.h"
#include "storage/fixtures.h"

// Files change only in system calls, so killing a save before and after each of its calls leaves
// every state that a crash of the process can.

namespace meshwright::storage {
namespace {

enum class Fate { killed, finished, untraceable };

/// Runs `action` in a child, and kills it as it enters or leaves a system call for the `point`th
/// time.
Fate kill_at(int point, const std::function<void()>& action) {
  const pid_t child = ::fork();
  if (child == 0) {
    if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) ::_exit(1);
    std::raise(SIGSTOP);
    action();
    ::_exit(0);
  }
  int status = 0;
  for (int passed = 0; ::waitpid(child, &status, 0) == child && WIFSTOPPED(status); ++passed) {
    if (passed == point) {
      ::kill(child, SIGKILL);
    } else {
      ::ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
    }
  }
  if (WIFSIGNALED(status)) return Fate::killed;
  return WEXITSTATUS(status) == 0 ? Fate::finished : Fate::untraceable;
}

void check_every_point(const std::function<void(const std::filesystem::path&, Vectors)>& save) {
  constexpr size_t kVectors = 100;  // Each takes a system call, so there are over 200 points.
  const TemporaryFolder folder;
  const auto path = folder / "checkpoint";
  const Vectors old_state(kVectors, 1);
  const Vectors new_state(kVectors, 1000);
  save(path, old_state);
  std::set<bool> outcomes;
  int point = 0;
  for (Fate fate = Fate::killed; fate == Fate::killed; ++point) {
    fate = kill_at(point, [&] { save(path, new_state); });
    if (fate == Fate::untraceable) GTEST_SKIP() << "this system does not allow ptrace";
    Vectors loaded(kVectors, 0);
    load_checkpoint(path, loaded.tensors());
    ASSERT_TRUE(loaded == old_state || loaded == new_state) << "point " << point;
    if (fate == Fate::killed) outcomes.insert(loaded == new_state);
    if (loaded == new_state) save(path, old_state);
  }
  EXPECT_GT(point, 200);
  EXPECT_EQ(outcomes.size(), 2U);
  // The saves that finished have cleared up after those that did not.
  EXPECT_EQ(names_in(folder.path()).size(), 1U);
  if (std::filesystem::is_directory(path)) {
    EXPECT_EQ(names_in(path).size(), 3U);
  }
}

void save_as_two_ranks(const std::filesystem::path& folder, Vectors state) {
  FolderSave save(folder);
  const auto tensors = state.tensors();
  std::vector<RankFile> files;
  for (size_t rank = 0; rank < 2; ++rank) {
    const auto owned = std::span(tensors).subspan(rank * tensors.size() / 2, tensors.size() / 2);
    std::vector<TensorInfo> infos;
    for (const StateTensor& tensor : owned) infos.push_back(tensor.info);
    const std::string name = rank_file_name(save.number(), static_cast<int>(rank));
    CheckpointWriter writer(folder / name, infos, "");
    for (size_t i = 0; i < owned.size(); ++i) writer.write(i, owned[i].mirror.bytes());
    files.push_back({.name = name, .checksum = writer.commit()});
  }
  save.commit(files);
}

TEST(KilledSave, LeavesTheOldFileOrTheNewOne) {
  check_every_point(
      [](const auto& path, Vectors state) { save_checkpoint(path, state.tensors()); });
}

TEST(KilledSave, LeavesTheOldFolderOrTheNewOne) {
  check_every_point(save_as_two_ranks);
}

TEST(KilledSave, LeavesAJobItsOldSaveOrTheNewOne) {
  const Vectors old_state(2, 1);
  const Vectors new_state(2, 1000);
  std::set<bool> outcomes;
  Fate fate = Fate::killed;
  for (int point = 0; fate == Fate::killed; point += 2) {  // As it enters each call.
    const TemporaryFolder folder;
    OwnSaves own;
    save_job(folder.path(), old_state, own);
    fate = kill_at(point, [&] { save_job(folder.path(), new_state, own); });
    if (fate == Fate::untraceable) GTEST_SKIP() << "this system does not allow ptrace";
    // Every save that has its name is whole, and the newest is tried first.
    const auto saves = find_job_saves(folder.path()).newest_first;
    ASSERT_FALSE(saves.empty()) << "point " << point;
    for (const auto& save : saves) {
      Vectors loaded(2, 0);
      read_job_save(save);
      load_checkpoint(save / "weights", loaded.tensors());
      ASSERT_TRUE(loaded == (save.filename() == "save-1" ? old_state : new_state));
    }
    if (fate == Fate::killed) outcomes.insert(saves.front().filename() == "save-2");
  }
  EXPECT_EQ(outcomes.size(), 2U);
}

}  // namespace
}  // namespace meshwright::storage
