/* The JSON that the page's script draws. page/model.js names the fields of its arrays. */
#pragma once

#include "reports/views/html_page.h"

void html_data_write(const struct html_page *page, FILE *out);
