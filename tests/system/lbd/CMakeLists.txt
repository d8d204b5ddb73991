add_library(quic_server_id MODULE quic_server_id.c)
set_target_properties(quic_server_id PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(quic_server_id PRIVATE ${CMAKE_DL_LIBS})
