// What happens at the end of every transaction: the workers that it concerns are woken.
#pragma once

namespace kept::feed {

extern bool synchronous_commit_on;
extern int synchronous_commit_timeout_ms;

void installCommitHooks();
void installReadAhead();  // read_ahead.cpp

// Each is about the present transaction.
void notifyWorkerAtCommit();      // it changed which views there are
void noteRestoreAtCommit();       // it restored a view, or an index of one
void lookForDatabasesAtCommit();  // it made a database
void visitDatabasesAtCommit();    // it changed what all databases share
void noteUnknownWrites();         // it committed a prepared transaction
void keepCommitQuiet();           // it is a worker's, and wrote nothing that another must decode

}  // namespace kept::feed
