#include <gtest/gtest.h>

#include "meshwright/base/text.h"
#include "meshwright/shell/script.h"
#include "support/errors.h"

namespace meshwright::shell {
namespace {

/// The words of the script's last command, between bars.
std::string last_command(std::string_view script,
                         const std::map<std::string, std::string>& pinned = {}) {
  Variables variables(pinned);
  const std::vector<Words> commands = trace_script(script, variables).commands;
  return commands.empty() ? "" : show_holes(join(commands.back(), "|"));
}

TEST(Shell, QuotesAndSplitsAsBashDoes) {
  EXPECT_EQ(last_command(R"(A="x  y"; run $A "$A" '$A' a\ b "q\"" ${A}z "")"),
            "run|x|y|x  y|$A|a b|q\"|x|yz|");
  EXPECT_EQ(last_command("run a \\  \n b # c 'd\n"), "run|a|b");
  EXPECT_EQ(last_command("X=1 run a#b >out 2>&1 <in c &"), "run|a#b|c");
}

TEST(Shell, FollowsArrays) {
  EXPECT_EQ(last_command("A=(\n x # it's\n 'y z')\nA+=(w)\nrun \"${A[@]}\" ${A[1]} ${#A[@]} $A"),
            "run|x|y z|w|y|z|3|x");
  EXPECT_EQ(last_command("declare -a A=(1 2); export B=3; B+=4; run ${A[*]} $B"), "run|1|2|34");
}

TEST(Shell, DoesArithmetic) {
  EXPECT_EQ(
      last_command(
          "N=8; run $((N*$N/3)) $(( (1+2) * -3 )) $((2**3**2)) $((N>4 ? 1<<4 : 0)) $((7%4-1))"),
      "run|21|-9|512|16|2");
  EXPECT_EQ(last_command("run $((1/0)) $((9**99)) $((X+1)) $((1 +))"),
            "run|$(...)|$(...)|${X}|$(...)");
}

TEST(Shell, NeverKeepsAValueThatABuiltinChanges) {
  EXPECT_EQ(last_command("A=2; B=2; C=2; D=2; E=2; let A=A*4; ((B += 1)); read -r C; unset D; ((E "
                         "== 1)); run $A $B $C ${D:-5} $E"),
            "run|8|${B}|${C}|5|2");
}

TEST(Shell, TakesDefaultsForWhatIsUnset) {
  EXPECT_EQ(
      last_command("A=$1; B=; run ${A:-2} ${B-x} ${C:=3} $C ${D:+--d} ${C:+--c} ${E:-${F:-\"4\"}}"),
      "run|2|3|3|--c|4");
}

TEST(Shell, TakesOnlyTheBranchThatRuns) {
  const std::string script = R"(
    if [ "$SIZE" = 7B ]; then L=32; elif [[ $SIZE == 1* && -z $NONE ]]; then L=40; else L=80; fi
    case $SIZE in 7B|8B) H=4096 ;; *) H=5120 ;; esac
    [ $L -gt 32 ] && BIG=yes || BIG=no
    run $L $H $BIG)";
  EXPECT_EQ(last_command(script, {{"SIZE", "7B"}}), "run|32|4096|no");
  EXPECT_EQ(last_command(script, {{"SIZE", "13B"}}), "run|40|5120|yes");
  EXPECT_EQ(last_command(script), "run|${SIZE}|${SIZE}|${SIZE}");
}

TEST(Shell, KeepsWhatAnUnknownBranchCannotChange) {
  EXPECT_EQ(
      last_command(
          "A='--a 1'; B=(--b); if [ $X = 1 ]; then A=\"$A --c\"; B+=(--d); fi; run $A ${B[@]}"),
      "run|--a|1|${X}|--b|${X}");
}

TEST(Shell, KnowsWhatAnUnknownBranchSetsUntilItEnds) {
  const std::string inside = "A=1; if [ $X = 1 ]; then A=2; [ -f y ] && B=3; run $A $B; fi";
  EXPECT_EQ(last_command(inside), "run|2|${B}");
  EXPECT_EQ(last_command(inside + "; run $A $B"), "run|${X}|${X}");
  EXPECT_EQ(last_command("main() { A=4; run $A; }; [[ $0 == x ]] && main"), "run|4");
}

TEST(Shell, ReadsWhatAWebPageMadeOfQuotesAndDashes) {
  EXPECT_EQ(last_command("A=\u201c\u2013a 1\u201d; run $A \u2014b"), "run|--a|1|--b");
}

TEST(Shell, NamesTheVariableThatHoldsACommandsOutput) {
  const char* script = "N=$(nvidia-smi -L | grep -c ')'); run $((N*2)) `date`";
  EXPECT_EQ(last_command(script), "run|${N}|$(...)");
  EXPECT_EQ(last_command(script, {{"N", "4"}}), "run|8|$(...)");
}

TEST(Shell, EntersFunctionsEvalAndInnerShells) {
  EXPECT_EQ(last_command("go() { run --tp $1 \"$@\"; }\nfunction unused { other; }\ngo 4 x"),
            "run|--tp|4|4|x");
  EXPECT_EQ(last_command("C=\"run --layout 'E|L'\"; eval $C"), "run|--layout|E|L");
  EXPECT_EQ(last_command("srun -N 2 bash -lc 'cd /x && run a'"), "run|a");
  EXPECT_EQ(
      last_command("for T in 2; do run $T; done\ncat <<EOF >x && :\ndon't\nEOF\n[[ a ]] || no"),
      "cat");
  EXPECT_EQ(last_command("for T in 2 4; do run $T; done"), "run|${T}");
}

TEST(Shell, HasNoArgumentsButThoseThatArePinned) {
  const std::string script = R"(
    A=1; B=1; C=1; D=$2
    while [[ $# -gt 0 ]]; do case $1 in -a) A=$2 ;; esac; shift; done
    while getopts b: o; do B=$OPTARG; done
    for word in "$@"; do C=$word; done
    run $A $B $C $D $[A+1])";
  EXPECT_EQ(last_command(script), "run|1|1|1|${D}|2");
  EXPECT_EQ(last_command("if [ $# -ge 1 ]; then run $1; fi", {{"1", "x"}}), "run|x");
}

TEST(Shell, NeverKeepsWhatALoopBuildsUp) {
  EXPECT_EQ(last_command("L=E; for i in 1 2 3; do L=$L:t; M=4; done; run $L $M"), "run|${L}|4");
  EXPECT_EQ(last_command("N=1; for ((i=0; i<3; i++)); do N=$((N*2)); done; run $N"), "run|${N}");
  EXPECT_EQ(last_command("A=(1 2); A[0]=3; run ${A[0]}"), "run|${A}");
}

TEST(Shell, RefusesWhatNeverClosesByItsLine) {
  EXPECT_TRUE(
      testing::refuses([] { last_command("a\nb \"c\nd"); }, {"line 2", "never closes its quote"}));
  EXPECT_TRUE(
      testing::refuses([] { last_command("A=(x\ny"); }, {"line 1", "never closes its array"}));
}

TEST(Shell, BoundsWhatAScriptCanMakeItDo) {
  std::string doubling = "A=xxxxxxxxxxxxxxxx";
  for (int round = 0; round < 40; ++round) doubling += "; A=$A$A";
  EXPECT_TRUE(testing::refuses([&] { last_command(doubling); }, {"limit"}));
  EXPECT_TRUE(testing::refuses([] { last_command("f() { f; f; }; f"); }, {"limit"}));
  EXPECT_TRUE(testing::refuses([] { last_command("A='eval $A'; eval $A"); }, {"limit"}));
  EXPECT_TRUE(testing::refuses([] { last_command(join(Words(500, "{"), " ")); }, {"limit"}));
  EXPECT_EQ(last_command("A=A+1; run $((A))"), "run|$(...)");
}

}  // namespace
}  // namespace meshwright::shell
