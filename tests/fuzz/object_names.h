/* Reads any bytes as an object with names, and aborts if an answer breaks a promise. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns whether any function had more of a name than its address. */
bool exercise_symbols(const uint8_t *bytes, size_t size);
