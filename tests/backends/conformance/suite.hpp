#pragma once

#include "calls.hpp"
#include "capture.hpp"
#include "lanes.hpp"
#include "ordering.hpp"
#include "waiting.hpp"
