#pragma once

#include <affinity/api/error.hpp>
#include <affinity/core/text/text.hpp>

#include <rapidjson/document.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>

namespace affinity::command {

/// A JSON text in UTF-8, UTF-16 or UTF-32. Every failure is a `bad_option` that names the line and the path.
class json_document : public rapidjson::Document {
public:
    /// `bytes` must outlive the document.
    explicit json_document(std::string_view bytes) : bytes_{bytes} {
        rapidjson::ParseResult result;
        auto generate = [&](rapidjson::Document&) { return result = parse(*this); };
        Populate(generate);
        if (depth_ > deepest) fail_at(result.Offset(), "", "the nesting is deeper than the limit of 64.");
        if (result.IsError() && result.Offset() >= bytes.size())
            fail_at(bytes.size(), "", "the text ends too early. The file is truncated: copy or save it again.");
        if (result.IsError())
            fail_at(result.Offset(), "",
                    std::string{"this is not valid JSON. "} + rapidjson::GetParseError_En(result.Code()));
    }

    /// Values do not know their place, so the text is read again up to this one.
    [[noreturn]] void fail(const rapidjson::Value& at, std::string_view problem) const {
        struct counter : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, counter> {
            bool Default() { return events-- > 0; } // NOLINT(bugprone-derived-method-shadowing-base-method)
            std::size_t events = 0;
        } before;
        std::string path;
        find(*this, at, before.events, path);
        fail_at(parse(before).Offset(), path, problem);
    }

    // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON's handler interface
    bool StartObject() { return ++depth_ <= deepest && rapidjson::Document::StartObject(); }
    bool StartArray() { return ++depth_ <= deepest && rapidjson::Document::StartArray(); }
    bool EndObject(rapidjson::SizeType count) { return depth_-- > 0 && rapidjson::Document::EndObject(count); }
    bool EndArray(rapidjson::SizeType count) { return depth_-- > 0 && rapidjson::Document::EndArray(count); }
    // NOLINTEND(bugprone-derived-method-shadowing-base-method)

private:
    using decoder = rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream>;
    static constexpr int deepest = 64;

    template <class Handler>
    rapidjson::ParseResult parse(Handler& handler) const {
        rapidjson::MemoryStream raw{bytes_.data(), bytes_.size()};
        decoder text{raw};
        return rapidjson::GenericReader<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>{}
            .Parse<rapidjson::kParseFullPrecisionFlag>(text, handler);
    }

    /// Whether `wanted` is within `value`. Counts the parser's events before it, and puts the way there before `path`.
    static bool find(const rapidjson::Value& value, const rapidjson::Value& wanted, std::size_t& events,
                     std::string& path) {
        if (&value == &wanted) return true;
        ++events;
        for (rapidjson::SizeType index = 0; value.IsArray() && index < value.Size(); ++index)
            if (find(value[index], wanted, events, path)) return !path.insert(0, fmt::format("[{}]", index)).empty();
        for (rapidjson::SizeType index = 0; value.IsObject() && index < value.MemberCount(); ++index) {
            const auto member = value.MemberBegin() + index;
            if (find(member->value, wanted, ++events, path))
                return !path.insert(0, '.' + detail::printable(member->name.GetString(), 40)).empty();
        }
        events += value.IsArray() || value.IsObject() ? 1U : 0U;
        return false;
    }

    [[noreturn]] void fail_at(std::size_t offset, std::string_view path, std::string_view problem) const {
        rapidjson::MemoryStream raw{bytes_.data(), bytes_.size()};
        std::size_t line = 1;
        for (decoder text{raw}; text.Tell() < offset;) line += text.Take() == '\n' ? 1U : 0U;
        throw bad_option{fmt::format("line {}{}{}: {}", line, path.empty() ? "" : ", at ",
                                     path.substr(path.starts_with('.') ? 1 : 0), problem)};
    }

    std::string_view bytes_;
    int depth_ = 0;
};

} // namespace affinity::command
