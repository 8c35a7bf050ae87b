#pragma once

#include <affinity/core/runtime/any_device.hpp>
#include <affinity/core/text/text.hpp>

// Each check throws `wrong_device`, naming what is not on `device`. None changes the thread's device.
namespace AFFINITY_NAMESPACE::detail {

inline void check_thread(const any_device& device) {
    if (device.runtime.is_current(device.binding)) return;
    const std::optional<int> current = device.runtime.current_ordinal();
    const std::string where = !current                    ? "has no current GPU"
                              : current == device.ordinal ? "is in another context of the GPU"
                                                          : formatted("is on GPU {}", *current);
    throw wrong_device{formatted("the calling thread {}, but the lane is on GPU {}. Something changed the device "
                                 "after acquire(); call bind() or acquire() again after it.",
                                 where, device.ordinal)};
}

inline void check_stream(const any_device& device, opaque stream, std::string_view what) {
    if (stream == opaque{}) return; // the default stream follows the thread
    const std::optional<int> found = device.runtime.device_of(stream);
    if (found && found != device.ordinal)
        throw wrong_device{formatted("{} is on GPU {}, but the lane is on GPU {}. Make it while the thread is on the "
                                     "lane's device, or use the lane's own.",
                                     what, *found, device.ordinal)};
}

/// No library says which device a handle was made on, so its stream stands for it.
inline void check_handle(const any_device& device, opaque stream, std::string_view library) {
    if (stream == opaque{})
        throw wrong_device{formatted("the {} handle is on the default stream, so its GPU cannot be told. Give it a "
                                     "stream when it is made, or use the lane's own handle.",
                                     library)};
    check_stream(device, stream, formatted("the given {} handle", library));
}

inline void check_pointer(const any_device& device, const void* pointer, std::size_t position) {
    if (pointer == nullptr) return;
    const pointer_home home = device.runtime.home_of(pointer);
    if (home.where == pointer_home::kind::host_only && !home.is_addressable)
        throw wrong_device{formatted("pointer {} ({}) is not GPU memory, but the lane is on GPU {}. Copy the data to "
                                     "a block from the lane.",
                                     position, pointer, device.ordinal)};
    if (home.where == pointer_home::kind::device && home.ordinal != device.ordinal)
        throw wrong_device{formatted("pointer {} ({}) is on GPU {}, but the lane is on GPU {}. Allocate it from this "
                                     "lane, or from a thread that is bound to its device.",
                                     position, pointer, home.ordinal, device.ordinal)};
}

} // namespace AFFINITY_NAMESPACE::detail
