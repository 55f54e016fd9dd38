#pragma once

#include <string>
#include <vector>

#include "meshwright/placement/group_links.h"
#include "meshwright/report/html.h"

namespace meshwright::report {

/// A node's devices on a circle, with their links. Groups are drawn over them in layers.
class NodePicture {
 public:
  explicit NodePicture(Topology node);

  /// The group's route and devices, in the colour of the element that it is put in.
  Html layer(const GroupLinks& group) const;
  /// `order` has the id of each rank's device, from `first_rank` on.
  Html draw(const std::vector<int>& order, int first_rank, const Html& layers) const;
  /// How to read the lines.
  std::string key() const;

 private:
  struct Point {
    double x = 0;
    double y = 0;
  };

  Point point(int position, double radius) const;
  std::string path_between(int a, int b) const;
  Html links() const;

  Topology node_;
  std::vector<int> seats_;  ///< Each device's place round the circle.
  double device_radius_;
};

}  // namespace meshwright::report
