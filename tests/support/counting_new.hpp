#pragma once

// Link meshax_counting_new, which replaces operator new.

namespace test {

/// Calls so far, on any thread, to operator new, and to posix_memalign and mmap, which the CPU devices' pools use.
long heap_allocations();

}  // namespace test
