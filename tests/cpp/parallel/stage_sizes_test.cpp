#include "meshwright/parallel/stage_sizes.h"

#include <gtest/gtest.h>

#include "meshwright/parallel/layout.h"
#include "support/errors.h"

namespace meshwright {
namespace {

using testing::refuses;

TEST(StageSizes, GiveTheLayoutThatMegatronBuilds) {
  const auto text = [](const StageSizes& sizes, int pp, int layers) {
    return format_layout(stages_from_sizes(sizes, pp, layers, 0));
  };
  EXPECT_EQ(text({}, 2, 4), "Ett|ttL");
  EXPECT_EQ(text({.decoder_first_pipeline_num_layers = 1}, 3, 5), "Et|tt|ttL");
  EXPECT_EQ(text({.decoder_last_pipeline_num_layers = 2, .num_virtual_stages_per_pipeline_rank = 2},
                 4, 14),
            "Ett|tt|tt|t|(tt|)*3tL");
  EXPECT_EQ(text({.num_layers_per_virtual_pipeline_stage = 1,
                  .account_for_embedding_in_pipeline_split = true,
                  .account_for_loss_in_pipeline_split = true},
                 2, 2),
            "E|t|t|L");
}

TEST(StageSizes, AreRefusedWithALayoutThatPlacesEveryLayer) {
  EXPECT_TRUE(
      refuses([] { stages_from_sizes({}, 4, 30, 0); }, {"30 layers", "'Et*7|(t*8|)*2t*7L'"}));
  const auto refuses_sizes = [](const StageSizes& sizes, const char* phrase) {
    return refuses([&] { stages_from_sizes(sizes, 4, 16, 0); }, {phrase});
  };
  EXPECT_TRUE(refuses_sizes({.decoder_first_pipeline_num_layers = 2}, "14 of the 16 layers"));
  EXPECT_TRUE(refuses_sizes({.decoder_first_pipeline_num_layers = 19}, "not an even split"));
  EXPECT_TRUE(refuses_sizes({.num_virtual_stages_per_pipeline_rank = 3}, "divisible by VPP 3"));
  EXPECT_TRUE(refuses_sizes(
      {.num_layers_per_virtual_pipeline_stage = 2, .num_virtual_stages_per_pipeline_rank = 2},
      "conflicts"));
  EXPECT_TRUE(refuses_sizes(
      {.decoder_last_pipeline_num_layers = 1, .account_for_loss_in_pipeline_split = true},
      "conflicts"));
}

}  // namespace
}  // namespace meshwright
