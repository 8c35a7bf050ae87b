#pragma once

#include <affinity/core/text/text.hpp>
#include <affinity/detail/caught_error.hpp>
#include <affinity/detail/channel.hpp>

#include <unistd.h>

#include <array>
#include <cstdio>

namespace AFFINITY_NAMESPACE::detail {

/// An error as plain bytes, which can be filled and sent without allocating.
struct failure {
    error_kind kind = error_kind::other;
    memory_shortage figures{};
    std::array<char, 1024> text{};

    /// Call from a handler.
    void capture(int rank, const char* host) noexcept {
        const caught_error caught = current_error();
        kind = caught.kind;
        figures = caught.figures;
        static_cast<void>(std::snprintf(text.data(), text.size(), "rank %d on %s: %s", rank, host, caught.text));
    }

    [[noreturn]] void raise() {
        text.back() = '\0';
        if (text.front() == '\0')
            throw group_error{"the group's transport does not deliver the ranks' bytes. An all-gather callback must "
                              "fill its result, in rank order, before it returns."};
        switch (kind) {
        case error_kind::option: throw bad_option{text.data()};
        case error_kind::device: throw no_device{text.data()};
        case error_kind::backend: throw backend_error{text.data()};
        case error_kind::group: throw group_error{text.data()};
        case error_kind::usage: throw usage_error{text.data()};
        case error_kind::wrong_device: throw wrong_device{text.data()};
        case error_kind::memory: throw out_of_memory{text.data(), figures};
        default: throw error{text.data()};
        }
    }
};

/// Runs the local steps of a collective call so that a failure on any rank becomes the same error on all.
class agreement {
public:
    explicit agreement(channel& ranks) : link{ranks} { ::gethostname(host_.data(), host_.size() - 1); }

    /// The host that errors name, where it is not the real one.
    void name_host(std::string_view host) {
        host_ = {};
        printable(host, 64).copy(host_.data(), host_.size() - 1);
    }

    /// Runs `step` on every rank, and is a barrier. Throws the lowest failing rank's error everywhere.
    /// In the same reduction each of `votes`, which the step may set, becomes its least on any rank.
    template <class Step, std::size_t Count>
    void run(Step&& step, std::array<std::int64_t, Count>& votes) {
        static_assert(1 + Count <= channel::most_values);
        failure failed;
        std::array<std::int64_t, 1 + Count> values{link.size()}; // the lowest failing rank, and then the votes
        try {
            step();
        } catch (...) {
            failed.capture(link.member.job_rank, host_.data());
            values[0] = link.rank();
        }
        std::copy(votes.begin(), votes.end(), values.begin() + 1);
        link.minimum(values);
        std::copy(values.begin() + 1, values.end(), votes.begin());
        if (values[0] == link.size()) return;
        link.broadcast(std::as_writable_bytes(std::span{&failed, 1}), static_cast<int>(values[0]));
        failed.raise();
    }

    template <class Step>
    void run(Step&& step) {
        std::array<std::int64_t, 0> no_votes{};
        run(step, no_votes);
    }

    channel& link;

private:
    std::array<char, 72> host_{};
};

/// Texts of unequal length from several ranks, each padded to the longest.
class gathered_texts {
public:
    /// Collective. `make` gives this rank's text; `gather(mine, all)` delivers `count` of them here.
    template <class Make, class Gather>
    gathered_texts(agreement& ranks, int count, Make make, Gather gather) {
        std::string mine;
        std::array<std::int64_t, 1> least_negated{};
        ranks.run([&] { least_negated[0] = -static_cast<std::int64_t>((mine = make()).size()); }, least_negated);
        width_ = static_cast<std::size_t>(-least_negated[0]);
        ranks.run([&] {
            mine.resize(width_);
            all_.resize(width_ * static_cast<std::size_t>(count));
        });
        gather(std::as_bytes(std::span{mine}), std::as_writable_bytes(std::span{all_}));
    }

    [[nodiscard]] std::size_t size() const { return all_.size() / width_; }
    [[nodiscard]] std::string_view operator[](std::size_t index) const {
        return std::string_view{all_}.substr(index * width_, width_);
    }

private:
    std::string all_;
    std::size_t width_ = 0;
};

} // namespace AFFINITY_NAMESPACE::detail
