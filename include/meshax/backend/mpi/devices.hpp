#pragma once

#include <mpi.h>

#include <memory>
#include <utility>

#include <meshax/backend/cpu/platform.hpp>
#include <meshax/runtime/mesh.hpp>

namespace meshax::mpi {

/// One CPU device for each process of `comm`, numbered by rank. Collective; blocks. It initialises MPI unless the
/// caller has. Transfers advance during a functor only if MPI provides MPI_THREAD_MULTIPLE. The caller may free `comm`.
MESHAX_INLINE device_set<cpu::platform> devices(MPI_Comm comm = MPI_COMM_WORLD, const device_options& options = {});

/// Makes devices usable again after a call has failed on any of them. Their arrays and other state are kept.
/// Collective; blocks.
MESHAX_INLINE void reconnect(const device_set<cpu::platform>& devices);

}  // namespace meshax::mpi

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/devices.ipp>
#endif
