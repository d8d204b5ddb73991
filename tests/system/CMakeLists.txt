# Each PART/test_NAME.py is the test system.PART.NAME, and runs in namespaces of its own.
# Debian's interpreter is the one that sees Debian's pytest and scapy.
set(VNF_PYTHON /usr/bin/python3 CACHE FILEPATH "The Python that runs the system tests")

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE "(.*)/test_(.*)\\.py" "system.\\1.\\2" name ${file})
  add_test(NAME ${name}
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/isolate ${VNF_PYTHON} -m pytest tests/system/${file}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    LABELS system TIMEOUT 900 ENVIRONMENT VNFKIT_BUILD=${PROJECT_BINARY_DIR})
  # A slow one that started last would run alone.
  file(STRINGS ${file} slow REGEX "mark\\.slow")
  if(slow)
    set_tests_properties(${name} PROPERTIES COST 100)
  endif()
  vnf_disable_if_left_out(${name} ${file})
endforeach()

# Programs that only a part's system tests need.
vnf_add_subdirectories(*)
