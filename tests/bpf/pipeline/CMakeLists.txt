vnf_add_check(pipeline LABEL bpf SOURCES test_pipeline.c LIBRARIES vnf_static bpf_testing)
vnf_add_check(pipeline_model LABEL bpf SOURCES test_model.c model.c LIBRARIES vnf_static bpf_testing)
vnf_add_check(flow_table LABEL bpf SOURCES test_flow_table.c
  LIBRARIES vnf_static bpf_testing Threads::Threads)
vnf_add_check(data LABEL bpf SOURCES test_data.c LIBRARIES vnf_static)
