# Each folder here is one test, guest.FOLDER, and one boot. See docs/test-guest.md.
# They run one at a time, so their COST has them start first.
file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py */run)
list(TRANSFORM tests REPLACE "/.*" "")
list(REMOVE_DUPLICATES tests)
foreach(part IN LISTS tests)
  add_test(NAME guest.${part} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run-part ${part})
  set_tests_properties(guest.${part} PROPERTIES
    LABELS guest TIMEOUT 1900 PROCESSORS 2 RESOURCE_LOCK guest SKIP_RETURN_CODE 77
    COST 1000 ENVIRONMENT VNFKIT_BUILD=${PROJECT_BINARY_DIR})
  file(GLOB files ${part}/*.py)
  vnf_disable_if_left_out(guest.${part} ${files})
endforeach()
