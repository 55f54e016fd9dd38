#include "meshwright/storage/job_folder.h"

#include <filesystem>
#include <memory>
#include <optional>

#include <gtest/gtest.h>

#include "meshwright/storage/job_save.h"
#include "storage/fixtures.h"
#include "storage/interleavings.h"
#include "support/errors.h"

namespace meshwright::storage {
namespace {

using Names = std::vector<std::string>;

TEST(JobFolder, CountsASaveOnlyOnceItIsCommitted) {
  const TemporaryFolder root;
  const auto folder = root / "run";
  EXPECT_TRUE(find_job_saves(folder).newest_first.empty());
  write_job_files(folder / JobSave(folder).draft_name(), Vectors(1, 0));
  EXPECT_TRUE(find_job_saves(folder).newest_first.empty());

  OwnSaves own;
  save_job(folder, Vectors(1, 0), own);
  EXPECT_EQ(names_in(folder), (Names{"latest.json", "save-1"}));
  EXPECT_EQ(find_job_saves(folder).newest_first, std::vector{folder / "save-1"});
  EXPECT_EQ(find_job_saves(folder / "save-1").newest_first, std::vector{folder / "save-1"});
}

TEST(JobFolder, RemovesOnlyTheSavesOfThisRun) {
  const TemporaryFolder root;
  OwnSaves earlier;
  OwnSaves own;
  save_job(root.path(), Vectors(1, 0), earlier);
  std::filesystem::create_directory(root / "save-best");
  std::filesystem::remove(root / "latest.json");
  for (int save = 2; save <= 5; ++save) save_job(root.path(), Vectors(1, float(save)), own, 2);
  EXPECT_EQ(names_in(root.path()),
            (Names{"latest.json", "save-1", "save-4", "save-5", "save-best"}));

  // Another run's save under a name that was ours.
  std::filesystem::remove_all(root / "save-4");
  std::filesystem::rename(root / "save-1", root / "save-4");
  save_job(root.path(), Vectors(1, 6), own);
  EXPECT_EQ(names_in(root.path()), (Names{"latest.json", "save-4", "save-6", "save-best"}));
}

TEST(JobFolder, SparesAFileThatTheUserPutInASave) {
  const TemporaryFolder root;
  OwnSaves own;
  save_job(root.path(), Vectors(1, 0), own);
  overwrite(root / "save-1" / "notes.txt", "mine");
  for (int save = 0; save < 2; ++save) save_job(root.path(), Vectors(1, 1), own);
  const Names names = names_in(root.path());
  ASSERT_EQ(names.size(), 3U);
  EXPECT_EQ(names_in(root / names[1]), Names{"notes.txt"});
  EXPECT_EQ(find_job_saves(root.path()).newest_first.size(), 1U);
}

TEST(JobFolder, RefusesAPathThatShowsSignsOfSavesAndHasNone) {
  const TemporaryFolder root;
  OwnSaves own;
  save_job(root.path(), Vectors(1, 0), own);
  const auto finding = [](const std::filesystem::path& path) {
    return [=] { find_job_saves(path); };
  };
  EXPECT_TRUE(testing::refuses(finding(root / "save-7/"), {"there is no save in"}));
  EXPECT_TRUE(testing::refuses(finding(root / "latest.json"), {"is a file"}));
  EXPECT_TRUE(testing::refuses(finding(root / "save-1" / "weights"), {"not a job's"}));
  EXPECT_TRUE(testing::refuses([&] { JobSave{root / "save-1"}; }, {"is itself a save"}));
  std::filesystem::remove_all(root / "save-1");
  EXPECT_TRUE(testing::refuses(finding(root.path()), {"names save-1, but the folder has no save"}));
}

TEST(JobFolder, RefusesAPartOfAnotherSave) {
  const TemporaryFolder root;
  OwnSaves own;
  for (int save = 0; save < 2; ++save) save_job(root.path(), Vectors(1, float(save)), own, 2);
  std::filesystem::remove_all(root / "save-2" / "weights");
  std::filesystem::rename(root / "save-1" / "weights", root / "save-2" / "weights");
  EXPECT_TRUE(testing::refuses([&] { read_job_save(root / "save-2"); }, {"from another save"}));
}

TEST(JobFolder, RefusesAnIndexThatIsForeignOrNewer) {
  const TemporaryFolder root;
  const auto begin = [&] { JobSave{root.path()}; };
  overwrite(root / "latest.json", R"({"save": 1})");
  EXPECT_TRUE(testing::refuses(begin, {"latest.json is not a Meshwright checkpoint"}));
  overwrite(root / "latest.json",
            R"({"format": "meshwright-checkpoint", "format_version": 3, "save": 1})");
  EXPECT_TRUE(testing::refuses(begin, {"format version 3, which is newer"}));
}

TEST(JobFolder, OneOfTwoSavesWinsInEveryOrder) {
  // Both have loaded the same save, and so both may remove it.
  const auto new_saver = [](const std::filesystem::path& folder) -> SaverSteps {
    const auto save = std::make_shared<std::optional<JobSave>>();
    const auto parts = std::make_shared<JobParts>();
    const auto own = std::make_shared<OwnSaves>();
    for (const auto& path : find_job_saves(folder).newest_first) {
      own->add(path, read_job_save(path).checksum);
    }
    return {[=] { save->emplace(folder); },
            [=] { *parts = write_job_files(folder / (*save)->draft_name(), Vectors(1, 5)); },
            [=] {
              (*save)->commit(*parts, *own);
              own->prune(folder, 1);
            },
            [=] { (*save)->abandon(); }};
  };
  check_every_interleaving(new_saver, [](const std::filesystem::path& folder) {
    Vectors loaded(1, 0);
    load_checkpoint(find_job_saves(folder).newest_first.at(0) / "weights", loaded.tensors());
    EXPECT_TRUE(loaded == Vectors(1, 5));
  });
}

}  // namespace
}  // namespace meshwright::storage
