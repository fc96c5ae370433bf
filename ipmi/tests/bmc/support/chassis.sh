# ipmi_sim's chassis_control program: `get NAME...` or `set NAME VALUE`.
cd "$(dirname "$0")" || exit
case $1 in
get) echo "power:$(cat power)" ;;
set)
    echo "$2 $3" >>actions
    if [ "$2" = power ]; then echo "$3" >power; fi
    ;;
esac
