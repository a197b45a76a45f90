/* What building an image asks of a worker. */
#pragma once
#include "guest/worker.h"

worker_handler install_archive, install_furniture;
