add_executable(tcshape_blast blast.c)
