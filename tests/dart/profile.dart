// Plants objects, and prints the VM service's reply about its own heap.
import 'dart:convert';
import 'dart:developer';
import 'dart:io';
import 'dart:isolate';

class Session {
  final int id;
  Session(this.id);
}

final kept = List.generate(4321, Session.new);

Future<void> main() async {
  print(kept.length);
  final service = await Service.controlWebServer(enable: true, silenceOutput: true);
  final socket = await WebSocket.connect(service.serverWebSocketUri.toString());
  final params = {'isolateId': Service.getIsolateId(Isolate.current), 'gc': true};
  socket.add(jsonEncode({'jsonrpc': '2.0', 'id': '1', 'method': 'getAllocationProfile', 'params': params}));
  print(await socket.first);
  await stdout.flush();
  exit(0);
}
