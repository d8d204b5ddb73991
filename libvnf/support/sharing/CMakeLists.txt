add_library(sharing STATIC firewall.c sharing.c)
target_link_libraries(sharing PUBLIC support)
