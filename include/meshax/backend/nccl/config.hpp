#pragma once

// Whether GPU devices use NCCL. All files of a program that make such devices must say the same.

#include <meshax/core/config.hpp>

#if !defined(MESHAX_NO_NCCL) && __has_include(<nccl.h>)
#define MESHAX_HAS_NCCL 1
MESHAX_DETAIL_LINK_ALIKE(MESHAX_NO_NCCL_or_on_finding_nccl_h, )
#else
#define MESHAX_HAS_NCCL 0
MESHAX_DETAIL_LINK_ALIKE(MESHAX_NO_NCCL_or_on_finding_nccl_h, thread_local)
#endif

#if MESHAX_HAS_NCCL && defined(MESHAX_LINK_NCCL)
MESHAX_DETAIL_LINK_ALIKE(MESHAX_LINK_NCCL, thread_local)
#elif MESHAX_HAS_NCCL
MESHAX_DETAIL_LINK_ALIKE(MESHAX_LINK_NCCL, )
#endif
