// One libFuzzer program for every parser. FUZZ_TARGET chooses which.

#include "meeting.hpp"
#include "records.hpp"
#include "system.hpp"
#include "values.hpp"

namespace {

struct target {
    std::string_view name;
    void (*check)(std::string_view);
    std::string (*sample)() = nullptr; ///< a valid input, where the layout is binary and may change with a release
};

constexpr std::array targets{
    target{"snapshot", fuzz::snapshot_text},
    target{"size", fuzz::size_text},
    target{"option", fuzz::option_text},
    target{"gpu", fuzz::gpu_text},
    target{"launcher", fuzz::launcher_variables},
    target{"cpu_list", fuzz::cpu_list},
    target{"kernel_text", fuzz::kernel_text},
    target{"greetings", fuzz::greetings, fuzz::sample_greetings},
    target{"rounds", fuzz::rounds, fuzz::sample_round},
    target{"wire", fuzz::wire_records, fuzz::sample_records},
};

const target& chosen_target() {
    static const target& chosen = []() -> const target& {
        const char* wanted = std::getenv("FUZZ_TARGET");
        std::string names;
        for (const target& next : targets) {
            if (wanted != nullptr && next.name == wanted) return next;
            fuzz::append_item(names, ", ", next.name);
        }
        fmt::print(stderr, "Set FUZZ_TARGET to one of: {}.\n", names);
        std::_Exit(2);
    }();
    return chosen;
}

} // namespace

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

/// Now and then starts again from the target's sample.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
    if (chosen_target().sample != nullptr && seed % 64 == 0)
        return chosen_target().sample().copy(reinterpret_cast<char*>(data), most);
    return LLVMFuzzerMutate(data, size, most);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    chosen_target().check({reinterpret_cast<const char*>(data), size});
    return 0;
}
