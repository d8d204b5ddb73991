foreach(name stats parsers matrix)
  vnf_add_check(virtbench_${name} SOURCES test_${name}.c LIBRARIES virtbench_core)
endforeach()
