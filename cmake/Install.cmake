# Installing files that name the prefix, which "cmake --install --prefix" can still change.

# vnf_install_template(TEMPLATE DESTINATION COMPONENT [PROGRAM])
# Installs TEMPLATE as the file DESTINATION, with @prefix@, @bindir@, @libdir@, @includedir@ and
# @version@ filled in. DESTINATION may begin with @host_etc@, for what other programs look for in
# /etc: that is /etc under the system's own prefixes, and PREFIX/etc under any other.
function(vnf_install_template template destination component)
  cmake_path(ABSOLUTE_PATH template)
  set(type FILE)
  if(ARGN STREQUAL PROGRAM)
    set(type PROGRAM)
  endif()
  set(version ${PROJECT_VERSION})
  set(script [[
    cmake_policy(PUSH)
    cmake_policy(SET CMP0053 NEW) # or the parser itself would expand placeholders
    get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
    set(host_etc etc)
    if(prefix MATCHES "^/(usr|usr/local)?$")
      set(host_etc /etc)
    endif()
    set(version "@version@")
    set(bindir "@CMAKE_INSTALL_BINDIR@")
    set(libdir "@CMAKE_INSTALL_LIBDIR@")
    set(includedir "@CMAKE_INSTALL_INCLUDEDIR@")
    string(CONFIGURE "@destination@" path @ONLY)
    foreach(variable bindir libdir includedir path)
      get_filename_component(${variable} "${${variable}}" ABSOLUTE BASE_DIR "${prefix}")
    endforeach()
    get_filename_component(folder "${path}" DIRECTORY)
    get_filename_component(name "${path}" NAME)
    file(INSTALL "@template@" TYPE @type@ DESTINATION "${folder}" RENAME "${name}")
    file(READ "@template@" text)
    string(CONFIGURE "${text}" text @ONLY)
    file(WRITE "$ENV{DESTDIR}${path}" "${text}")
    cmake_policy(POP)
  ]])
  string(CONFIGURE "${script}" script @ONLY)
  install(CODE "${script}" COMPONENT ${component})

  # Tests run this copy, which is for the configured prefix.
  set(prefix ${CMAKE_INSTALL_PREFIX})
  set(bindir ${CMAKE_INSTALL_FULL_BINDIR})
  set(libdir ${CMAKE_INSTALL_FULL_LIBDIR})
  set(includedir ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  cmake_path(GET template STEM LAST_ONLY name)
  configure_file(${template} ${name} @ONLY)
endfunction()

# vnf_install_unit(PROGRAM): PROGRAM.service.in. systemd looks in lib/ whatever the libdir.
function(vnf_install_unit program)
  vnf_install_template(${program}.service.in lib/systemd/system/${program}.service ${program})
endfunction()
