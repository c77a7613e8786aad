target_sources(${name} PRIVATE
  ${PROJECT_SOURCE_DIR}/isa/x86_64/clipped_state.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/cpuid.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/decode.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/flags_again.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/readdress.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/shape.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/sources.c)
