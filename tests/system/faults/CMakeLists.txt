add_library(kill_at_step MODULE kill_at_step.c)
set_target_properties(kill_at_step PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(kill_at_step PRIVATE ${CMAKE_DL_LIBS})
