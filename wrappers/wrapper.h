/* All that the generated wrappers use. */
#pragma once

#include "wrappers/abi/families.h"
#include "wrappers/completion.h"
#include "wrappers/hand_written.h"
#include "wrappers/messages.h"
#include "wrappers/persistent.h"
#include "wrappers/spawn.h"
