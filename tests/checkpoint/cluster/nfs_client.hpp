#pragma once

// This program defines the C library's calls that look up names, so that each process can act as a machine of its own
// with an NFS mount.

#include <string>

namespace test {

/// While it lives, this process remembers what each name below `root` meant, "not found" included, until it opens the
/// name's folder or changes the name itself. Its locks on folders stop nobody else. Nothing expires with time.
class nfs_client {
 public:
  explicit nfs_client(const std::string& root);
  nfs_client(const nfs_client&) = delete;
  nfs_client& operator=(const nfs_client&) = delete;
  ~nfs_client();
};

}  // namespace test
