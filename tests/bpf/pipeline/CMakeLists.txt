vnf_add_check(pipeline LABEL bpf SOURCES test_pipeline.c frames.c LIBRARIES vnf_static)
vnf_add_check(data LABEL bpf SOURCES test_data.c LIBRARIES vnf_static)
