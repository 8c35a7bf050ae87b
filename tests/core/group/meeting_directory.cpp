#include "process.hpp"

using namespace support;
namespace files = std::filesystem;

namespace {

constexpr uid_t another_user = 65534;

std::string refusal_at(const meeting_place& place, const std::string& more = "") {
    return process(place.rank(0, 2) + more, saying('a')).result();
}

} // namespace

TEST_CASE("the meeting's folder is made for its user alone, whatever the umask") {
    const meeting_place place;
    process server{place.rank(0, 2), [] {
                       ::umask(0);
                       return saying('a')();
                   }};
    await([&] { return server.serves(0); });
    CHECK(files::status(place.private_folder()).permissions() == files::perms::owner_all);
}

TEST_CASE("a folder that could be redirected or read is refused, and left as it is") {
    const meeting_place place;
    const std::string folder = place.private_folder();
    SUBCASE("a link") {
        const scratch_folder elsewhere;
        files::create_directory_symlink(elsewhere.path, folder);
        CHECK_HOLDS(refusal_at(place), "it is a link or a file. Set AFFINITY_MEETING_DIRECTORY");
        CHECK(files::is_empty(elsewhere.path));
    }
    SUBCASE("a file") {
        affinity::detail::write_file(folder, "text");
        CHECK_HOLDS(refusal_at(place), "it is a link or a file");
    }
    SUBCASE("open to others") {
        files::create_directory(folder);
        for (const mode_t mode : {0740U, 0701U, 0720U}) {
            REQUIRE(::chmod(folder.c_str(), mode) == 0);
            CHECK_HOLDS(refusal_at(place), "other users have access to it");
        }
        CHECK(files::is_empty(folder));
    }
    SUBCASE("in a directory that does not exist") {
        CHECK_HOLDS(refusal_at(place, fmt::format("AFFINITY_MEETING_DIRECTORY={}/no", place.path)), "No such file");
    }
}

TEST_CASE("another user's folder is refused" * doctest::skip(::geteuid() != 0)) {
    const meeting_place place;
    REQUIRE(::mkdir(place.private_folder().c_str(), 0700) == 0);
    REQUIRE(::chown(place.private_folder().c_str(), another_user, another_user) == 0);
    CHECK_HOLDS(refusal_at(place), "it belongs to another user");
}

TEST_CASE("another user's process with the same job id does not join" * doctest::skip(::geteuid() != 0)) {
    const meeting_place place;
    files::permissions(place.path, files::perms::all | files::perms::sticky_bit);
    process server{place.rank(0, 2), saying('a')};
    await([&] { return server.serves(0); });
    process stranger{place.rank(1, 2) + "AFFINITY_TIMEOUT=0.05",
                     [] { return ::setuid(another_user) == 0 ? saying('!')() : "cannot change user"; }};
    CHECK_HOLDS(stranger.result(), "local rank 0 of 2 did not arrive");
    process client{place.rank(1, 2), saying('b')};
    CHECK(server.result() + client.result() == "abab");
}

TEST_CASE("the directory may be longer than a socket's address, and have another path on each rank") {
    const meeting_place place;
    const std::string deep = fmt::format("{0}/{1}/{1}", place.path, std::string(200, 'd'));
    files::create_directories(deep);
    files::create_directory_symlink(deep, place.path + "/mount");
    process first{open_mpi(0, 2) + "AFFINITY_MEETING_DIRECTORY=" + deep, saying('a')};
    process second{open_mpi(1, 2) + "AFFINITY_MEETING_DIRECTORY=" + place.path + "/mount", saying('b')};
    CHECK(first.result() + second.result() == "abab");
}

TEST_CASE("a process that is alone touches no directory") {
    const meeting_place place;
    CHECK(process(place.variable() + slurm_batch(), saying('a')).result() == "a");
    CHECK(process(place.rank(0, 1), saying('a')).result() == "a");
    CHECK(files::is_empty(place.path));
}
