#pragma once

// Whole programs: those recorded in traces/, and seeded models of four kinds of HPC code.

#include "traces.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace bench {

/// Writes the format of traces/record.py.
class trace_writer {
public:
    std::size_t allocate(double bytes) {
        text_ << "+ " << static_cast<std::size_t>(bytes) << '\n';
        return blocks_++;
    }
    void free(std::size_t block) { text_ << "- " << block << '\n'; }
    [[nodiscard]] trace finish() { return recorded(text_); }

private:
    std::stringstream text_;
    std::size_t blocks_ = 0;
};

/// 64 vectors grow by half in turn, each copied into its next block, and start again past 400 MB.
inline trace growing_vectors() {
    random_source random{1};
    trace_writer out;
    std::vector<std::pair<std::size_t, double>> vectors(64);
    for (auto& [block, bytes] : vectors) block = out.allocate(bytes = random.size(300 * mib, 1e5));
    for (int round = 0; round < 150; ++round)
        for (auto& [block, bytes] : vectors) {
            bytes = bytes * 1.5 > 4e8 ? random.size(mib, 1e5) : bytes * 1.5;
            out.free(std::exchange(block, out.allocate(bytes)));
        }
    return out.finish();
}

/// Four levels of patches. A step takes a flux array for some patches, and then remakes one level beside its old self.
inline trace mesh_refinement() {
    random_source random{2};
    trace_writer out;
    std::vector<std::vector<std::pair<std::size_t, double>>> levels(4);
    const auto side = [&] { return 8.0 * (2 + random.below(11)) + 4; }; // with ghost cells
    for (int step = 0; step < 160; ++step) {
        for (const auto& level : levels)
            for (const auto& [block, bytes] : level)
                if (random.below(4) == 0) out.free(out.allocate(3 * bytes));
        std::vector<std::pair<std::size_t, double>> patches(static_cast<std::size_t>(60 + 30 * std::sin(step / 9.0)));
        for (auto& [block, bytes] : patches)
            block = out.allocate(bytes = side() * side() * side() * 5 * sizeof(double));
        for (const auto& [block, bytes] :
             std::exchange(levels[static_cast<std::size_t>(step) % levels.size()], patches))
            out.free(block);
    }
    return out.finish();
}

/// Gives the front's update matrix. Its factors stay.
inline std::size_t factor_front(trace_writer& out, random_source& random, int height,
                                std::vector<std::size_t>& factors) {
    std::vector<std::size_t> updates;
    for (int child = 0; child < 2 && height > 0; ++child)
        updates.push_back(factor_front(out, random, height - 1, factors));
    const double bytes = 3e5 * std::pow(2.2, height) * (0.5 + random.unit());
    const std::size_t front = out.allocate(bytes);
    for (const std::size_t update : updates) out.free(update);
    factors.push_back(out.allocate(bytes / 4));
    const std::size_t update = out.allocate(bytes / 2);
    out.free(front);
    return update;
}

/// Factors three sparse matrices, one after another.
inline trace sparse_factorization() {
    random_source random{3};
    trace_writer out;
    for (int matrix = 0; matrix < 3; ++matrix) {
        std::vector<std::size_t> factors;
        out.free(factor_front(out, random, 10, factors));
        for (const std::size_t block : factors) out.free(block);
    }
    return out.finish();
}

/// Two temporaries of 40 to 1,500 MiB at a time, beside a matrix of 3,000 MiB.
inline trace random_temporaries() {
    random_source random{4};
    trace_writer out;
    out.allocate(3000.0 * mib);
    for (int step = 0; step < 2000; ++step) {
        const std::size_t first = out.allocate((40 + 1460 * random.unit()) * mib);
        out.free(out.allocate((40 + 1460 * random.unit()) * mib));
        out.free(first);
    }
    return out.finish();
}

struct program {
    std::string name;
    trace steps;
};

inline std::vector<program> all_programs(const std::filesystem::path& traces) {
    std::vector<program> programs;
    for (const auto& entry : std::filesystem::directory_iterator{traces}) {
        if (entry.path().extension() != ".trace") continue;
        std::ifstream text{entry.path()};
        try {
            programs.push_back({entry.path().stem().string(), recorded(text)});
        } catch (const std::runtime_error& failure) {
            throw std::runtime_error{entry.path().string() + ": " + failure.what()};
        }
    }
    std::sort(programs.begin(), programs.end(), [](const program& a, const program& b) { return a.name < b.name; });
    programs.push_back({"growing-vectors", growing_vectors()});
    programs.push_back({"mesh-refinement", mesh_refinement()});
    programs.push_back({"random-temporaries", random_temporaries()});
    programs.push_back({"sparse-factorization", sparse_factorization()});
    return programs;
}

} // namespace bench
