#pragma once

#include <affinity/api/error.hpp>
#include <affinity/core/text/text.hpp>

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

namespace affinity::command {

/// RapidJSON 1.1's own buffer adds to a null pointer.
struct string_output {
    std::string& text;
    void Put(char byte) { text += byte; } // NOLINT(readability-identifier-naming)
};

/// The text in `bytes` as UTF-8 with no byte-order mark: a view of `bytes`, or of `storage` for UTF-16 and UTF-32.
/// Surrogates become JSON's escapes, since RapidJSON's own decoder refuses one that is unpaired.
[[nodiscard]] inline std::string_view utf8_text(std::string_view bytes, std::string& storage) {
    rapidjson::MemoryStream raw{bytes.data(), bytes.size()};
    rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input{raw};
    if (input.GetType() != rapidjson::kUTF8) {
        const std::size_t unit_bytes = input.GetType() <= rapidjson::kUTF16BE ? 2 : 4;
        if (bytes.size() % unit_bytes != 0) throw bad_option{"the text ends inside a character. Copy the file again."};
        string_output utf8{storage};
        storage.clear();
        for (std::size_t left = bytes.size() / unit_bytes - (input.HasBOM() ? 1 : 0); left > 0; --left) {
            const unsigned unit = input.Take();
            if (unit >= 0xD800 && unit <= 0xDFFF) {
                storage += fmt::format("\\u{:04x}", unit);
            } else {
                rapidjson::UTF8<>::Encode(utf8, unit <= 0x10FFFF ? unit : 0xFFFD);
            }
        }
        bytes = storage;
    }
    while (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
    return bytes;
}

} // namespace affinity::command
