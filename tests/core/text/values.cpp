#include <affinity/core/text/option_table.hpp>

#include <doctest/doctest.h>

namespace {

using namespace affinity::detail;

/// The option's value in its one exact spelling, or the error.
std::string read_as(std::string_view name, std::string_view text) {
    affinity::options wishes;
    try {
        set_option(wishes, *find_option(name), text, name);
    } catch (const affinity::bad_option& failure) {
        return failure.what();
    }
    return find_option(name)->get(wishes);
}

bool is_refused(std::string_view name, std::string_view text, std::string_view cause) {
    const std::string message = read_as(name, text);
    return message.starts_with(std::string{name} + "=\"") && message.find(cause) != std::string::npos;
}

} // namespace

TEST_CASE("sizes read as people type them") {
    for (const char* text : {"1.5GiB", "1.5 GiB", " 1.5g\r\n", "1536M", "1536Mi", "'1.5 gib'", "1610612736", "1.5e0G",
                             "\xEF\xBB\xBF+1.5G", "1.5\xC2\xA0GiB"})
        CHECK(read_as("cap", text) == "1536MiB");
    CHECK(read_as("cap", "2gb") == "2000000000");
    CHECK(read_as("cap", "1000M") == "1000MiB");
    CHECK(read_as("cap", "10 %") == "10%");
    CHECK(bytes_of("10%", 50 * gib) == 5 * gib);
}

TEST_CASE("a size that is ambiguous or impossible is refused with the cause") {
    CHECK(is_refused("cap", "1,5G", "ambiguous"));
    CHECK(is_refused("cap", "-1G", "negative"));
    CHECK(is_refused("cap", "101%", "over 100%"));
    CHECK(is_refused("cap", "0.5", "Add a unit"));
    CHECK(is_refused("cap", "257T", "256 TiB"));
    for (const char* text : {"G", "1GG", "nan", "inf", "0x10", "1 2G", "1e999"})
        CHECK(is_refused("cap", text, "not a size"));
    CHECK(is_refused("cap", std::string(mib + 1, '1'), "1 MiB long"));
}

TEST_CASE("switches, counts, fractions and times have ranges") {
    for (const char* text : {"0", "Off", " NO ", "\"false\""}) CHECK(read_as("sharing", text) == "0");
    CHECK(is_refused("sharing", "maybe", "1 or 0"));
    CHECK(read_as("fraction", "50%") == "0.5");
    for (const char* text : {"0", "1.01", "half"}) CHECK(is_refused("fraction", text, "up to 1"));
    for (const char* text : {"-1", "1025", "1.5", "99999999999"}) CHECK(is_refused("devices", text, "0 to 1024"));
    CHECK(read_as("timeout", "30s") == "30");
    CHECK(read_as("weights", "2, 1,0.5") == "2,1,0.5");
    CHECK(is_refused("weights", "2,,1", "one for each local rank"));
}

TEST_CASE("an explicit choice is groups of ordinals, and what RELION leaves undefined is an error") {
    CHECK(parse_gpu_choice(" 0, 0,1 : 2") == gpu_choice{{0, 0, 1}, {2}});
    for (const char* text : {"", "-1", "0:1:"}) CHECK(parse_gpu_choice(text).empty());
    for (const char* text : {"0::1", ":1", "0,"}) CHECK(is_refused("gpu", text, "empty"));
    for (const char* text : {"0-3", "1 2", "x:1", "0:-1"}) CHECK(is_refused("gpu", text, "not a GPU number"));
}

TEST_CASE("every option reads back its own default, and an empty value is that default") {
    for (const option_entry& entry : option_table) {
        const std::string usual = entry.get({});
        CHECK(read_as(entry.name, usual) == usual);
        CHECK(read_as(entry.name, " ") == usual);
    }
    CHECK(variable_name(*find_option("Headroom-Per-Thread")) == "AFFINITY_HEADROOM_PER_THREAD");
}

TEST_CASE("a user's text cannot drive a terminal") {
    CHECK(printable("n1\x1B[2J\xFF") == "n1\\x1b[2J\\xff");
    CHECK(printable("n\xC5\x93ud") == "n\xC5\x93ud");
    CHECK(printable(std::string(500, 'x')).size() < 130);
}

TEST_CASE("sizes are shown with three digits") {
    CHECK(format_bytes(1023) == "1023 B");
    CHECK(format_bytes(gib - 1) == "1.00 GiB");
    CHECK(format_bytes(19 * gib) == "19.0 GiB");
}
