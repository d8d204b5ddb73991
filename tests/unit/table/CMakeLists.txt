find_package(Threads REQUIRED)

vnf_add_check(table SOURCES test_table.c LIBRARIES vnf_static)
vnf_add_check(table_threads SOURCES test_table_threads.c LIBRARIES vnf_static Threads::Threads)
vnf_add_check(classifier SOURCES test_classifier.c LIBRARIES vnf_static)
