#pragma once
#include "guest/worker.h"

/* One look at whether something listens on a port of the sandbox's loopback. */
worker_handler probe_port;
