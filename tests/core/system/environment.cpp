#include "launches.hpp"

using namespace affinity::detail;
using namespace support;

TEST_CASE("a variable is found by its whole name only") {
    const environment variables = variables_of("RANKS=1 LOCAL_RANK=a=b EMPTY= =odd BARE");
    CHECK(variables.find("LOCAL_RANK") == "a=b");
    CHECK(variables.find("EMPTY") == "");
    for (const char* absent : {"RANK", "BARE", ""}) CHECK_FALSE(variables.has(absent));
}

TEST_CASE("a variable overrides the program's option, unless it is empty") {
    CHECK(resolved({.timeout = 5}, variables_of("AFFINITY_TIMEOUT=7s")).timeout == 7);
    CHECK(resolved({.timeout = 5}, variables_of("AFFINITY_TIMEOUT=")).timeout == 5);
    CHECK_HOLDS(verdict("AFFINITY_TIMEOUT=soon"), "AFFINITY_TIMEOUT=\"soon\"");
}

TEST_CASE("a misspelt variable gets a warning with the nearest name, and those of affinity exec get none") {
    CHECK_HOLDS(unknown_variable_warnings(variables_of("AFFINITY_HEADROM=1G")), "Did you mean AFFINITY_HEADROOM?");
    CHECK(unknown_variable_warnings(
              variables_of("AFFINITY_LOCAL_RANK=0 AFFINITY_SHARING_COUNT=1 AFFINITY_BUDGET_BYTES=1 KMP_AFFINITY=x"))
              .empty());
}

TEST_CASE("the thread count is the outermost level of OMP_NUM_THREADS") {
    CHECK(openmp_threads(variables_of("OMP_NUM_THREADS=4,2")) == 4);
    for (const char* none : {"", "OMP_NUM_THREADS=", "OMP_NUM_THREADS=-2", "OMP_NUM_THREADS=many"})
        CHECK(openmp_threads(variables_of(none)) == 0);
}
