#pragma once

// The core: all that the front declares with AFFINITY_CORE, or reaches through virtual functions.

#include <affinity/core/group/callback_group.hpp>
#include <affinity/core/group/local_group.hpp>
#include <affinity/core/group/lone.hpp>
#include <affinity/core/runtime/rank_state.hpp>
#include <affinity/core/system/vendor_devices.hpp>
