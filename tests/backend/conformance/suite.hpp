#pragma once

#include "calls.hpp"
#include "lanes.hpp"
#include "ordering.hpp"
