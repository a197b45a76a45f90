/* Whole files and trees, in and out. */
#pragma once
#include "guest/worker.h"

worker_handler files_read, files_write, files_unpack, files_pack;
