// test_tutorials NAME runs one tutorial.

#include <cstdio>

#include "tutorials.hpp"

int main(int argc, char** argv) {
  if (argc == 2 && tutorials.contains(argv[1])) return tutorials.at(argv[1])();
  std::fputs("usage: test_tutorials NAME\n", stderr);
  return 2;
}
