#pragma once

#include <affinity/core/text/text.hpp>

namespace affinity::command {

/// Any text as XML character data.
[[nodiscard]] inline std::string xml_text(std::string_view text) {
    std::string xml;
    for (const char letter : detail::printable(text, SIZE_MAX)) {
        switch (letter) {
        case '&': xml += "&amp;"; break;
        case '<': xml += "&lt;"; break;
        case '>': xml += "&gt;"; break;
        case '"': xml += "&quot;"; break;
        default: xml += letter;
        }
    }
    return xml;
}

/// Lines of at most `width` bytes, broken at spaces; a longer word is cut short.
[[nodiscard]] inline std::vector<std::string> wrapped(std::string_view text, std::size_t width) {
    std::vector<std::string> lines(1);
    for (const std::string_view word : detail::split(text, ' ')) {
        if (!lines.back().empty() && lines.back().size() + 1 + word.size() > width) lines.emplace_back();
        detail::append_item(lines.back(), " ", detail::printable(word, width));
    }
    return lines;
}

/// Collects shapes, in pixels from the top left. All text passes through `xml_text`.
class svg_canvas {
public:
    struct box {
        double x, y, width, height;
    };
    struct text_style {
        int size = 12;
        std::string_view colour = "#1f2933";
        bool bold = false;
        bool centred = false;
        double room = 0; ///< the width that it is squeezed into, if it might be wider
    };

    void rectangle(const box& at, std::string_view fill, std::string_view stroke = "none", int radius = 0) {
        body_ +=
            fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" rx="{}" fill="{}" stroke="{}"/>)"
                        "\n",
                        at.x, at.y, at.width, at.height, radius, fill, stroke);
    }
    void arrow(double from, double to, double y, std::string_view colour) {
        body_ += fmt::format(R"(<path d="M{:.1f} {:.1f}H{:.1f}m-5 -4l5 4l-5 4" fill="none" stroke="{}"/>)"
                             "\n",
                             from, y, to, colour);
    }
    /// `y` is the baseline.
    void text(double x, double y, std::string_view words, const text_style& style) {
        body_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" font-size="{}" fill="{}"{}{}{}>{}</text>)"
                             "\n",
                             x, y, style.size, style.colour, style.bold ? R"( font-weight="bold")" : "",
                             style.centred ? R"( text-anchor="middle")" : "",
                             style.room > 0 && width_of(words, style) > style.room
                                 ? fmt::format(R"( textLength="{:.0f}" lengthAdjust="spacingAndGlyphs")", style.room)
                                 : "",
                             xml_text(words));
    }
    /// Centres the first of `choices` that fits in the box, if any does.
    void label(const box& at, std::initializer_list<std::string> choices, std::string_view colour) {
        constexpr double letter_width = 7;
        for (const std::string& words : choices)
            if (static_cast<double>(words.size()) * letter_width + 4 <= at.width)
                return text(at.x + at.width / 2, at.y + at.height / 2 + 4, words, {.colour = colour, .centred = true});
    }

    [[nodiscard]] std::string document(double width, double height, std::string_view title) const {
        return fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" )"
                           R"(viewBox="0 0 {0:.0f} {1:.0f}" font-family="Helvetica, Arial, sans-serif" role="img">)"
                           "\n<title>{2}</title>\n"
                           R"(<rect width="100%" height="100%" fill="#ffffff"/>)"
                           "\n{3}</svg>\n",
                           width, height, xml_text(title), body_);
    }

private:
    /// At least that of the usual sans-serif fonts, of which DejaVu is the widest.
    [[nodiscard]] static double width_of(std::string_view words, const text_style& style) {
        double ems = 0;
        for (const char letter : words)
            ems += std::string_view{" ,.:ijl"}.find(letter) != std::string_view::npos  ? 0.34
                   : std::string_view{"@%MWmw"}.find(letter) != std::string_view::npos ? 1
                   : letter >= 'A' && letter <= 'Z'                                    ? 0.72
                                                                                       : 0.63;
        return ems * style.size * (style.bold ? 1.1 : 1);
    }

    std::string body_;
};

} // namespace affinity::command
