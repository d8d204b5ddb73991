# Each PART/test_NAME.py is the test system.PART.NAME, and runs in namespaces of its own.
# Debian's interpreter is the one that sees Debian's pytest and scapy.
set(VNF_PYTHON /usr/bin/python3 CACHE FILEPATH "The Python that runs the system tests")

# A test's namespaces have no network, so the kernel that some of them boot is fetched beforehand.
add_test(NAME setup.kernel COMMAND ${PROJECT_SOURCE_DIR}/scripts/guest --cache-dir)
set_tests_properties(setup.kernel PROPERTIES LABELS system FIXTURES_SETUP kernel TIMEOUT 900)

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE "(.*)/test_(.*)\\.py" "system.\\1.\\2" name ${file})
  add_test(NAME ${name}
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/isolate ${VNF_PYTHON} -m pytest tests/system/${file}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    LABELS system TIMEOUT 900 ENVIRONMENT VNFKIT_BUILD=${PROJECT_BINARY_DIR})
  file(READ ${file} text)
  if(text MATCHES "\\.linux\\(")
    set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED kernel)
  endif()
  # A slow one that started last would run alone.
  if(text MATCHES "mark\\.slow|\\.linux\\(")
    set_tests_properties(${name} PROPERTIES COST 100)
  endif()
  vnf_disable_if_left_out(${name} ${file})
endforeach()

# Programs that only a part's system tests need.
vnf_add_subdirectories(*)
