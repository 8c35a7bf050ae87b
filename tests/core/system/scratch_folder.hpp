#pragma once

#include <doctest/doctest.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace support {

/// A new folder, removed with all that it holds.
class scratch_folder {
public:
    scratch_folder() { REQUIRE(::mkdtemp(path.data()) != nullptr); }
    scratch_folder(const scratch_folder&) = delete;
    scratch_folder& operator=(const scratch_folder&) = delete;
    ~scratch_folder() { std::filesystem::remove_all(path); }

    /// Writes a file at `name`, which starts with a slash, and makes the folders above it.
    void write(const std::string& name, std::string_view text) const {
        std::filesystem::create_directories(std::filesystem::path{path + name}.parent_path());
        std::FILE* file = std::fopen((path + name).c_str(), "w");
        REQUIRE(file != nullptr);
        CHECK(std::fwrite(text.data(), 1, text.size(), file) == text.size());
        std::fclose(file);
    }

    std::string path = (std::filesystem::temp_directory_path() / "affinity-test-XXXXXX").string();
};

} // namespace support
