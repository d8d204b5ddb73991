add_library(kill_at_step MODULE kill_at_step.c)
set_target_properties(kill_at_step PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(kill_at_step PRIVATE ${CMAKE_DL_LIBS})

add_library(spoil_programs MODULE spoil_programs.c)
set_target_properties(spoil_programs PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(spoil_programs PRIVATE ${CMAKE_DL_LIBS})
