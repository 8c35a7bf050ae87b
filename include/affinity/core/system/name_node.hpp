#pragma once

#include <affinity/core/system/node_reader.hpp>

namespace AFFINITY_NAMESPACE::detail {

AFFINITY_CORE void name_node(const node_reader& node, rank_record& record) { node.name(record); }

} // namespace AFFINITY_NAMESPACE::detail
