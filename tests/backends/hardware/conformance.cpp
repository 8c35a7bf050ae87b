#include "rig.hpp"

#include "../conformance/suite.hpp"
