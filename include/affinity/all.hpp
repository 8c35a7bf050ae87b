#pragma once

// affinity: the right GPU for every rank and thread, and a fair share of its memory.

#include <affinity/adapters/switches.hpp>
#include <affinity/group/callback_group.hpp>
#include <affinity/group/lone.hpp>
#include <affinity/runtime/device_context.hpp>
