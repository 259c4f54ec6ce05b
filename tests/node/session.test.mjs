import { testSessions } from '../support/session-cases.mjs';

testSessions();
