#!/usr/bin/env bash
# Sourced: starts and stops background processes, whose logs and IDs are kept in a folder.

# launch FOLDER NAME COMMAND...: the command line must name FOLDER, by which `halt` knows it.
launch() {
  local folder=$1 name=$2
  shift 2
  nohup "$@" >>"$folder/$name.log" 2>&1 </dev/null &
  echo $! >"$folder/$name.pid"
}

# is_running FOLDER NAME: false also if another process has taken the ID since.
is_running() {
  [[ -f $1/$2.pid && $(ps -ww -o args= -p "$(<"$1/$2.pid")") == *"$1/"* ]]
}

# await FOLDER NAME URL
await() {
  for _ in {1..600}; do
    is_running "$1" "$2" || break
    curl --silent --fail --noproxy '*' --max-time 1 --output /dev/null "$3" && return
    sleep 0.1
  done
  echo "$2 did not start:" >&2
  tail "$1/$2.log" >&2
  return 1
}

# halt FOLDER NAME
halt() {
  if is_running "$1" "$2"; then kill "$(<"$1/$2.pid")"; fi
  while is_running "$1" "$2"; do sleep 0.1; done
  rm -f "$1/$2.pid"
}

# start_minio FOLDER PORT: serves the bucket `ysearch`, and exports what a client needs for it.
start_minio() {
  mkdir -p "$1/minio/ysearch"
  [[ -f $1/minio.secret ]] || (umask 077 && od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$1/minio.secret")
  unset "${!AWS_@}"
  AWS_SECRET_ACCESS_KEY=$(<"$1/minio.secret")
  export AWS_ACCESS_KEY_ID=ysearch AWS_SECRET_ACCESS_KEY AWS_REGION=us-east-1
  export AWS_ENDPOINT_URL=http://127.0.0.1:$2 AWS_ALLOW_HTTP=true
  is_running "$1" minio ||
    MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY \
      MINIO_UPDATE=off MINIO_BROWSER=off \
      launch "$1" minio minio server --quiet --address "127.0.0.1:$2" \
      --certs-dir "$1/minio-certs" "$1/minio"
  await "$1" minio "$AWS_ENDPOINT_URL/minio/health/cluster"
}

free_port() {
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}
